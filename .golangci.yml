version: "2"
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, forbidigo, misspell, nolintlint, revive, unconvert]
  settings:
    forbidigo: # in the core alone; see the exclusions
      analyze-types: true
      forbid:
        - {pattern: '^time\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer|NewTicker|Tick)$', msg: the time comes in with each step}
        - {pattern: '^event\.NewID$', msg: ids come from the step's seed}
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
          allow: [github.com/gpuwatch/gpuwatch/sampler$, github.com/gpuwatch/gpuwatch/internal/host/proc, github.com/gpuwatch/gpuwatch/internal/host/load, github.com/gpuwatch/gpuwatch/internal/mig]
        rules-and-history:
          list-mode: lax
          files: ["**/rules/*.go", "**/store/history/*.go", "!$test"]
          deny: [{pkg: github.com/gpuwatch/gpuwatch}]
          allow: [github.com/gpuwatch/gpuwatch/sampler$, github.com/gpuwatch/gpuwatch/event, github.com/gpuwatch/gpuwatch/internal/text/units, github.com/gpuwatch/gpuwatch/internal/text, github.com/gpuwatch/gpuwatch/internal/mig]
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
        core:
          list-mode: lax
          files: ["**/internal/core/**", "!**/internal/core/sim/**", "!$test"]
          deny: [{pkg: github.com/gpuwatch/gpuwatch}, {pkg: os}, {pkg: io}, {pkg: net}, {pkg: sync}, {pkg: context}, {pkg: syscall}, {pkg: math/rand}, {pkg: crypto/rand}]
          allow:
            - github.com/gpuwatch/gpuwatch/internal/core
            - github.com/gpuwatch/gpuwatch/internal/config
            - github.com/gpuwatch/gpuwatch/internal/mig
            - github.com/gpuwatch/gpuwatch/internal/text
            - github.com/gpuwatch/gpuwatch/event
            - github.com/gpuwatch/gpuwatch/notify
            - github.com/gpuwatch/gpuwatch/rules
            - github.com/gpuwatch/gpuwatch/sampler$
        below-the-commands:
          list-mode: lax
          files: ["**/internal/api/**", "**/internal/host/**", "**/internal/redis/**", "**/internal/compat/**", "!$test"]
          deny: [{pkg: github.com/gpuwatch/gpuwatch/internal/ui}, {pkg: github.com/gpuwatch/gpuwatch/internal/cli}]
        ui:
          list-mode: lax
          files: ["**/internal/ui/**", "!$test"]
          deny: [{pkg: github.com/gpuwatch/gpuwatch/internal/core, desc: it knows the API and nothing behind it}, {pkg: github.com/gpuwatch/gpuwatch/internal/redis}]
          allow: [github.com/gpuwatch/gpuwatch/internal/core/model]
        daemon:
          list-mode: lax
          files: ["!**/cmd/**", "!**/internal/daemon/**", "!$test"]
          deny: [{pkg: github.com/gpuwatch/gpuwatch/internal/daemon, desc: only cmd imports the daemon}]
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
    rules:
      - {linters: [forbidigo], path-except: ^internal/core/}
      - {linters: [forbidigo], path: _test\.go$}
formatters:
  enable: [gofmt]
