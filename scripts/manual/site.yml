# Zensical's settings. `scripts/site` adds `nav`, which it reads from docs/index.md.
site_name: lockstep
site_description: Run coding agents in CI, within limits that your organisation sets.
docs_dir: sources
site_dir: html
# Pages are plain .html files, so any web server can serve the site, under any path.
use_directory_urls: false
extra_css: [site.css]

theme:
  font: false # The default fonts come from another host.
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - navigation.top
    - search.highlight
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: lucide/sun, name: Switch to dark mode}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: lucide/moon, name: Switch to light mode}

# Only what a forge shows too, so that a page reads the same in both places.
markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences
