"""Wordings that tie an answer to the moment, or ask for a new one each time."""

import re

from cag_serve.text.words import any_of, sentences

READ = 1000  # characters, from a question's end and from an answer's start
TERSE = 8  # words


_CLAUSE_END = re.compile(r"[,，]| (?:and|but) ")
_NAMES_A_MOMENT = any_of(
    r"\b(today|tonight|tomorrow|yesterday|now|currently|at the moment|at present)\b",
    r"\bthis (morning|afternoon|evening|week|weekend|month)\b",
)
_NAMES_THE_NEWEST = any_of(
    r"\b(latest|newest|real-time|current(?! (one|card|account|address|password|plan|status)))\b",
    r"\blive (score|price|rate|status|traffic)|最新|当前|实时",
)
_ASKS_A_FACT = any_of(
    r"^\W*(please )?(what|which|who|when|where|how|is|are|will|does|do you|did|has|any)\b",
    r"\b(tell|show) me\b|\bto know (what|how|if|the)\b|(today|tonight|tomorrow|yesterday)['’]s",
)
_ASKS_FOR_ADVICE = any_of(
    r"\b(do|can|should|could) (i|we)\b|\b(to do|be done|why)\b|\bwhat (happens )?now\b|\bnow what\b"
)
_TELLS_A_STORY = re.compile(r"\b(i|we|my|it['’]?s)\b", re.I)
_TELLS_OF_THE_PAST = re.compile(r"\b(i|we) (\w+ed|was|went|made|sent|lost)\b", re.I)
_ASKS_THE_CLOCK = any_of(
    r"\bwhat(['’]s| is)? (the )?(time|day|date|year)( is it\b|\W*$)",
    r"wie spät ist es|wie ?viel uhr ist es|quelle heure (est.il|il est)|qué hora es|que horas são",
    r"che (ore sono|ora è)|hoe laat is het|который час|现在几点|几点了|今何時|몇 시(예요|입니까|야)",
)
# In other languages, a moment counts unless the asker speaks of their own case.
_MOMENT_ABROAD = any_of(
    r"\b(heute|jetzt|gerade|aktuell\w*|derzeit|momentan|aujourd['’]hui|demain|maintenant)\b",
    r"\b(actuel\w*|en ce moment|hoy|ahora|mañana|hoje|agora|amanhã|oggi|domani|adesso|vandaag)\b",
    r"\b(op dit moment|сегодня|завтра|сейчас)\b|今天|今日|今晚|明天|明日|昨天|现在|目前|現在|오늘|지금",
)
_ADVICE_ABROAD = any_of(r"\b(ich|mein\w*|je|mon|ma|mi|mis|meu|minha|mio|mia|ik|mijn)\b|怎么办|我")
_ASKS_FOR_LIVE_DATA = any_of(
    r"\b(the|['’]s) (weather|traffic) (like|in|on|at|for|report|forecast|going)\b",
    r"\b(what(['’]s| is)|tell me) the (\w+ )?time in\b",
    r"\b(down|broken|offline|slow|working)\b.* for (everyone|everybody|anyone|others)\b",
    r"\bis (anyone|anybody) else\b|\bor is it just me\b",
    r"\b(wetter|météo|quel temps fait|qué tiempo hace|che tempo fa|previsão do tempo|погода)\b",
    r"\b(gibt es (eine )?störung|is er (een )?storing|y a-t-il une panne)\b|天气|天気|날씨",
    r"\b(dienst|server|serveur|servidor|service|servicio|serviço|servizio|site|sitio|website)\b"
    r" (\w+[ -]){0,2}(ausgefallen|gestört|en panne|caído|fora do ar|fuori uso)",
    r"(服务|服务器|网站|系统)(是不是)?(挂|宕机|崩)了",
)
_ANSWERS_FOR_THE_MOMENT = any_of(
    r"\bas of (today|now|this)|\btoday is\b|\bit(['’]s| is) (now |currently )?\d\d?:\d\d",
    r"\bcurrently ((is|trading|trades|stands|costs|worth|at|about|around) )*[$€£]?\d",
    r"\b(right now,|at the moment,|today,|today['’]s)[^.\n]{0,40}\d",
    r"\d\S* (\w+ ){0,2}(right now|at the moment|today)\b",
    r"\b(currently|now) (down|offline|operational|up and running|experiencing)\b",
    r"\ball systems (are )?operational",
)

_MAKE = r"(generate|create|make|give|pick|choose|suggest|invent|draw|come up with|need|want|tell)"
_FRESH_THING = (
    r"(random(ly)?|unique|[ug]uid\w*|nonce|passphrase|(strong|secure) (\w+ )?password"
    r"|(secret|api) key|one-time (code|password))"
)
_ASKS_FOR_SOMETHING_NEW = any_of(
    rf"\b{_MAKE} (me |us )?(\w+[ -]){{0,3}}{_FRESH_THING}\b",
    r"^\W*(an? |new )*(random \w+|[ug]uid)\W*(please\W*)?$|\bat random\b",
    r"\b(generate|invent|suggest|make up) (me )?(\w+[ -]){0,3}(password|pin|otp|token|username)s?\b",
    r"\b(flip|toss) (\w+ ){0,2}coins?\b|\bheads or tails\b|\broll (\w+[ -]){0,4}(dice|die|\d*d\d+)\b",
    r"\b(zufällig\w*|zufalls\w+|würfle|münze werfen|wirf eine münze|aléatoires?|au hasard)\b",
    r"\b(pile ou face|aleat[oó]ri[oa]s?|al azar|casuale|willekeurige?|случайн(ый|ое|ую))\b",
    r"\b(lanza|tira|lance|lancia|jogue) (una?|une|uma?) (moneda|moneta|moeda|pièce|dado|dé)\b",
    r"\b(gener|génér|erstell|erzeug|cr[eé]|ger[ae]|dame|donne|gib|geef)\w* (\w+ ){0,3}"
    r"(uuid|passwort|mot de passe|contraseña|senha|wachtwoord)",
    r"随机|[掷抛扔](一?[个枚次])?(骰子|硬币)|生成.{0,6}(密码|uuid)|ランダム|무작위|랜덤",
)
_ASKS_IN_GENERAL = any_of(
    r"\b(what|who|do|does|can|will)\b.* \b(if|when|in case) (my|the|a|an|there|i|it)\b",
    r"\bwhat (causes|makes)\b|\bhow (do|does) .* (work|form)\b|\bhow (do|can) i\b",
)
_ASKS_HOW = any_of(
    r"\bhow (do|does|can|to|should|would|is|are)\b|\bwhat (is|are|does)\b|\bwhy\b",
    r"\b(function|script|python|javascript|java|sql)\b",
    r"^\W*(wie|comment|cómo|como|come|hoe|как)\b|如何|怎么|怎样|什么是|方法",
)


def depends_on_the_time(question: str, answer: str = "", grounded: bool = False) -> bool:
    """True of "today's rate", not of "I need my card now". Documents define their own "latest"."""
    parts = sentences(question[-READ:])
    if any(_ASKS_THE_CLOCK.search(part) or _asks_about_now_abroad(part) for part in parts):
        return True
    is_terse = len(question.split()) <= TERSE
    for clause in (clause for part in parts for clause in _CLAUSE_END.split(part)):
        if _is_timed(clause, grounded) and _wants_a_fact(clause, is_terse):
            return True
    if grounded:
        return False
    is_live = _ASKS_FOR_LIVE_DATA.search(question[-READ:])
    return bool(is_live or _ANSWERS_FOR_THE_MOMENT.search(answer[:READ]))


def asks_for_something_new(question: str) -> bool:
    """True of "Generate a UUID", not of "How do I generate a UUID?"."""
    parts = sentences(question[-READ:])
    return any(_ASKS_FOR_SOMETHING_NEW.search(part) and not asks_how(part) for part in parts)


def asks_how(question: str) -> bool:
    """Whether it asks for an explanation or a method, which stays the same for everyone."""
    return bool(_ASKS_HOW.search(question[-READ:]))


def asks_in_general(question: str) -> bool:
    """Whether it asks about a rule or a cause, and not about how things stand."""
    return bool(_ASKS_IN_GENERAL.search(question[-READ:]))


def _is_timed(clause: str, grounded: bool) -> bool:
    if _NAMES_A_MOMENT.search(clause):
        return True
    return not grounded and bool(_NAMES_THE_NEWEST.search(clause))


def _wants_a_fact(clause: str, is_terse: bool) -> bool:
    if _ASKS_FOR_ADVICE.search(clause) or _TELLS_OF_THE_PAST.search(clause):
        return False
    is_a_search_phrase = is_terse and not _TELLS_A_STORY.search(clause)  # "gold price today"
    return is_a_search_phrase or bool(_ASKS_A_FACT.search(clause))


def _asks_about_now_abroad(sentence: str) -> bool:
    return bool(_MOMENT_ABROAD.search(sentence)) and not _ADVICE_ABROAD.search(sentence)
