# What tools/download_model needs. It is apart from environment.yml, since no build does.
channels: [conda-forge]
dependencies:
  - python=3.12
  - huggingface_hub=1.32
