from mosaic.cli import run

run()
