version: "2"
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nolintlint, revive, unconvert]
  settings:
    misspell:
      ignore-rules: [cancelled]
    depguard:
      # The import direction of docs/architecture.md. units and text import
      # nothing of ours, so any package may use them.
      rules:
        leaves:
          list-mode: lax
          files: ["**/sampler/*.go", "**/event/*.go", "**/internal/host/proc/*.go", "**/internal/text/units/*.go", "**/internal/text/*.go", "!$test"]
          deny: [{pkg: github.com/gpuwatch/gpuwatch}]
        sources:
          list-mode: lax
          files: ["**/sampler/*/*.go", "!$test"]
          deny: [{pkg: github.com/gpuwatch/gpuwatch}]
          allow: [github.com/gpuwatch/gpuwatch/sampler$, github.com/gpuwatch/gpuwatch/internal/host/proc, github.com/gpuwatch/gpuwatch/internal/host/load]
        rules-and-history:
          list-mode: lax
          files: ["**/rules/*.go", "**/store/history/*.go", "!$test"]
          deny: [{pkg: github.com/gpuwatch/gpuwatch}]
          allow: [github.com/gpuwatch/gpuwatch/sampler$, github.com/gpuwatch/gpuwatch/event, github.com/gpuwatch/gpuwatch/internal/text/units, github.com/gpuwatch/gpuwatch/internal/text]
        notify-and-store:
          list-mode: lax
          files: ["**/notify/*.go", "**/store/*.go", "!$test"]
          deny: [{pkg: github.com/gpuwatch/gpuwatch}]
          allow: [github.com/gpuwatch/gpuwatch/event, github.com/gpuwatch/gpuwatch/internal/text/units, github.com/gpuwatch/gpuwatch/internal/text]
        config:
          list-mode: lax
          files: ["**/internal/config/*.go", "!$test"]
          deny: [{pkg: github.com/gpuwatch/gpuwatch}]
          allow: [github.com/gpuwatch/gpuwatch/rules, github.com/gpuwatch/gpuwatch/notify, github.com/gpuwatch/gpuwatch/sampler$, github.com/gpuwatch/gpuwatch/event, github.com/gpuwatch/gpuwatch/internal/text/units, github.com/gpuwatch/gpuwatch/internal/text]
        placement:
          list-mode: lax
          files: ["**/internal/core/placement/*.go", "!$test"]
          deny: [{pkg: github.com/gpuwatch/gpuwatch}, {pkg: os}, {pkg: net}]
          allow: [github.com/gpuwatch/gpuwatch/sampler$, github.com/gpuwatch/gpuwatch/internal/core/model, github.com/gpuwatch/gpuwatch/internal/text/units, github.com/gpuwatch/gpuwatch/internal/text]
        runner:
          list-mode: lax
          files: ["**/internal/host/runner/*.go", "!$test"]
          deny: [{pkg: github.com/gpuwatch/gpuwatch}]
          allow: [github.com/gpuwatch/gpuwatch/internal/host/proc]
        yaml:
          list-mode: lax
          files: ["!**/internal/config/*.go", "!$test"]
          deny: [{pkg: gopkg.in/yaml.v3, desc: YAML stays inside internal/config}]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
