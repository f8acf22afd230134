from cag_serve.cli import app

app(prog_name="cag-serve")
