"""Tells an answer that only reports an outage."""

from cag_serve.text.words import any_of, sentences

SHORT = 300  # characters


_TROUBLE = any_of(
    r"something(?:['’]s| has)? (?:went|gone) wrong|\berror (?:has )?occurred",
    r"\b(?:encountered|hit|ran into|there was|there has been) an? (?:\w+ )?(?:error|problem|issue)",
    r"\b(?:internal|server|upstream|unexpected|gateway) error|bad gateway|gateway time-?out",
    r"^\W*error(?: code)?\W*(?:\d{3}\b|:)|\brequest (?:has )?(?:timed out|failed)",
    r"\b(?:service|temporarily|currently) (?:is )?(?:unavailable|down|offline|busy)",
    r"\b(?:servers?|services?|systems?|model|assistant|API|we|I)(?:['’](?:re|m)| is| are| am)"
    r" (?:\w+ )?(?:unavailable|down|offline|(?:under|undergoing) (?:\w+ )?maintenance|busy)",
    r"\boverloaded|\b(?:at|over) capacity|too many requests|technical (?:difficulties|issues?|problems?)",
    r"\b(?:experiencing|having) (?:\w+ ){0,2}(?:outage|demand|traffic|load|volume|issues|problems|trouble)",
    r"\b(?:rate.limit|quota)\w* (?:\w+ ){0,2}(?:exceeded|reached)",
    r"\b(?:exceeded|reached|hit) (?:\w+ ){0,2}(?:rate.limit|quota)",
    r"\b(?:unable to|can ?not|can['’]t|could ?n[o'’]t|failed to) (?:process|generate|complete|respond)"
    r" (?:to )?(?:your (?:request|message|question)|an? (?:response|reply|answer)|right now)",
    r"\b(?:I|we) (?:could ?n[o'’]t|can ?not|can['’]t|(?:was|were|am|are) unable to) (?:reach|connect to)"
    r" .{0,40}\b(?:now|at the moment|at this time)\b",
    r"fehler (?:ist )?aufgetreten|interner (?:server)?fehler|überlastet|schiefge|zu viele anfragen",
    r"(?:vorübergehend|derzeit|momentan|zurzeit) (?:leider )?nicht (?:verfügbar|erreichbar)",
    r"erreur (?:interne|(?:\w+ )?(?:s['’]est produite|est survenue))|surchargé|trop de requêtes",
    r"(?:temporairement|momentanément|actuellement) indisponible",
    r"(?:producido|ocurrido|ocurrió|produjo) un error|algo (?:salió|ha salido) mal|sobrecargad",
    r"no (?:está )?disponible (?:temporalmente|en este momento)|temporalmente no|error interno",
    r"ocorreu um erro|erro interno|algo deu errado|temporariamente indisponível|sobrecarregad",
    r"verificato un errore|errore interno|(?:temporaneamente|momentaneamente) non disponibile",
    r"fout opgetreden|iets mis ?gegaan|tijdelijk niet (?:beschikbaar|bereikbaar)|overbelast",
    r"произошла (?:\w+ )?ошибка|временно недоступ|перегружен|что-то пошло не так",
    r"(?:服务器?|系统|网络)(?:暂时|当前|正)?(?:繁忙|不可用|异常|出错|开小差|维护中)|内部错误|请求过于频繁|出了点问题",
    r"エラーが発生しました|混み合って|一時的に(?:ご)?利用(?:でき|いただけ)ません|오류가 발생했습니다",
)
_EXPLAINS = any_of(
    r"\b(?:means?|meaning|indicates?|stands for|occurs|happens|returns?|returned|raises?|raised)\b",
    r"\b(?:shows?|says|usually|typically|often|every|your (?!request|message|question|patience"
    r"|understanding|current|quota|rate|usage)\w+)\b|\[\d+\]|\bto (?:hear|fix)\b",
    r"^\W*(?:if|when|whenever|should|yes|no)\b|\byou(?:['’]re| are) (?:having|experiencing)",
    r"\b(?:bedeutet|signifie|indique|significa|indica|betekent|означает)\b",
    r"^\W*(?:wenn|falls|si|lorsque|cuando|se|quando|als|если)\b|表示|意味|如果|是指|意思|場合",
)


def reports_a_failure(answer: str) -> bool:
    """Whether a model, or a gateway in front of it, says that it could not work just now."""
    if len(answer) > SHORT:
        return False
    # An apology may come first. What comes later is advice.
    opening = sentences(answer)[:2]
    return any(_TROUBLE.search(part) and not _EXPLAINS.search(part) for part in opening)
