# Build with `mkdocs build -f docs/site/mkdocs.yml`. Any warning, such as a broken link, fails the build.
site_name: sparsebandit
site_description: Bandits on large graphs and tables
docs_dir: ..
site_dir: ../../build/site
exclude_docs: |
  /site/*
  !/site/style.css
use_directory_urls: false  # so that the pages also open from disk
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Guides:
      - Find good nodes: guides/find-good-nodes.md
      - Find more like these: guides/more-like-these.md
      - Use node attributes: guides/attributes.md
      - Choose experiments: guides/next-experiments.md
      - Recommend to many users: guides/recommend.md
      - Run a live campaign: guides/campaign.md
      - Serve a campaign: guides/serving.md
      - Compare policies: guides/compare.md
      - Embed a graph: guides/embed.md
      - Call the kernels: guides/kernels.md
  - Reference:
      - Python: reference/python.md
      - Command line: reference/cli.md
      - Formats and limits: formats.md
      - Terms: terms.md
  - Background:
      - Results: results.md
      - Mathematics: mathematics.md
      - Contributing: contributing.md

theme:
  name: material
  font: false  # no requests to other hosts
  features: [navigation.sections, navigation.footer, toc.follow]
extra_css: [site/style.css]

markdown_extensions:
  - def_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

hooks: [command_reference.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../..]
          options:
            docstring_style: null  # plain Markdown
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_labels: false
            show_attribute_values: false
            separate_signature: true
            line_length: 88
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]
