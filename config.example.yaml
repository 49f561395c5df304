# yaml-language-server: $schema=config.schema.json
#
# A lab's config, with most of what one can say. Every key is optional:
# docs/config.md lists them all, and `gpuwatch init` writes a smaller start.

host: gpu01                     # default: the hostname

sampler:
  interval: 1s
  idle_memory: 200MiB
  ignore: []

history:
  every: 10s
  keep: 90d
  max_size: 2GiB

web:                            # the dashboard and /metrics; off unless set
  listen: 127.0.0.1:9477

queue:
  max_gpus_per_user: 4

# store:                        # for several watchers; one needs no Redis
#   redis: redis://127.0.0.1:6379/0
#   key_file: fleet.key         # the same file on each host makes them a fleet
#   strict: true                # grant no GPU while Redis is away

email_domain: example.org       # bob is bob@example.org
users:
  alice: {email: alice@example.com, slack: U012ABCDEF}

notifiers:
  mail:
    type: email
    host: smtp.example.org
    username: gpu@example.org
    password: "${SMTP_PASSWORD}"    # or password_file: FILE
    from: gpu@example.org
    to: [admin@example.org]
  lab:
    type: slack
    webhook_url: "${SLACK_WEBHOOK_URL}"
    # For /gpu and buttons, give token, app_token and channel instead: docs/slack.md

rules:
  # Say when a GPU is half empty and quiet.
  - name: gpu-free
    when: memory_ratio < 0.5 and util < 10 and not leased
    for: 2m
    cooldown: 30m
    do:
      - notify: [mail, lab]

  # Decide which GPUs the queue may use.
  - name: start-jobs
    when: idle and since_outsider > 2m
    do: [launch]

  # Warn the holder of a lease that has had nothing on it for an hour, and
  # take it back a quarter of an hour after the mail.
  - name: unused-lease
    each: lease
    when: age > 1h and max_over(processes, 1h) == 0
    do:
      - notify: {via: mail, to: owner}
      - reap: {after: 15m}

  - name: too-hot
    when: temp >= 85
    for: 3m
    repeat: 1h
    do:
      - notify:
          via: lab
          message: "{{.Host}} is hot:{{range .GPUs}} GPU {{.Index}} at {{.Temp}} °C.{{end}}"
    resolved:
      - notify: lab

  - name: failures
    on: [job.failed, gpu.lost, gpu.faulty]
    do:
      - notify: lab
