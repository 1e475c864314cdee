exports_files(["samples.py"])
