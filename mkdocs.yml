# scripts/site builds the manual as a site. Its hooks add the README, the API reference and the navigation.
site_name: Tilewright
site_dir: build/site
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3
plugins: [search]
hooks: [scripts/site_hooks.py]
markdown_extensions:
  - toc: {permalink: true}
  - codehilite: {noclasses: true, guess_lang: false}
validation:
  anchors: warn
  omitted_files: warn
