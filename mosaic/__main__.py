from mosaic.launch import run

run()
