version: "2"
run:
  build-tags: [system]
linters:
  default: standard
  enable: [copyloopvar, errorlint, gocritic, intrange, misspell, modernize, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling, signalled, signalling]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
