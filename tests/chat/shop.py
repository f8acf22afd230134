"""A site of another origin, with the chat on its page."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        policy = "default-src 'none'; script-src http://127.0.0.1:*; connect-src http://127.0.0.1:*"
        self.send_header("Content-Security-Policy", f"{policy}; img-src 'self'")
        self.end_headers()
        self.wfile.write(self.server.html.encode())

    def log_message(self, *_):
        pass


@contextmanager
def running_shop():
    """Set `html` to its page."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Page) as shop:
        shop.origin = f"http://127.0.0.1:{shop.server_port}"
        threading.Thread(target=shop.serve_forever, args=(0.01,), daemon=True).start()
        yield shop
        shop.shutdown()


def ask(page, question):
    """Returns the place of its answer."""
    page.keyboard.insert_text(question)
    page.keyboard.press("Enter")
    return page.locator(".answer").last
