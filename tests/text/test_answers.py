import pytest

from cag_serve.text.answers import reports_a_failure


@pytest.mark.parametrize(
    "answer",
    [
        "Sorry, something went wrong. Please try again later.",
        "I'm sorry. We're experiencing technical difficulties right now.",
        "Our service is temporarily unavailable. If it persists, contact support.",
        "The model is overloaded.",
        "Error: rate limit exceeded",
        "You exceeded your current quota.",
        "502 Bad Gateway",
        "Sorry, I can't process your request right now.",
        "Es ist ein Fehler aufgetreten. Bitte versuchen Sie es später erneut.",
        "Le service est temporairement indisponible.",
        "Lo sentimos, se ha producido un error.",
        "服务器繁忙，请稍后再试。",
    ],
)
def test_an_apology_for_an_outage_reports_a_failure(answer):
    assert reports_a_failure(answer)


@pytest.mark.parametrize(
    "answer",
    [
        "A 503 means that the service is temporarily unavailable.",
        "If something went wrong, restart the app and try again later.",
        "The API returns 429 Too Many Requests above 100 calls a minute.",
        "Sorry to hear that something went wrong with your transfer. It takes two days.",
        "The system is down for maintenance every Sunday.",
        "Exports are currently unavailable on the free plan [1].",
        "Wenn ein Fehler aufgetreten ist, starten Sie die App neu.",
        "500 表示服务器内部错误。",
        "An internal server error has many causes. " + "Look at the log first. " * 15,
    ],
)
def test_an_answer_about_errors_does_not(answer):
    assert not reports_a_failure(answer)
