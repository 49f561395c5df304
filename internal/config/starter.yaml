# gpuwatch's config. Every key is optional, and a running watcher reloads the
# file when you save it. After an edit, run `gpuwatch check`.
#
# To turn a setting on, remove the "# " before it.

notifiers:
  ## Gmail wants an app password: https://myaccount.google.com/apppasswords
  ## ${NAME} is read from the environment; password_file: FILE works as well.
  # mail:
  #   type: email
  #   host: smtp.gmail.com
  #   port: 587
  #   username: you@gmail.com
  #   password: "${GMAIL_APP_PASSWORD}"
  #   from: you@gmail.com
  #   to: [you@gmail.com]

  ## Slack wants an incoming webhook: https://api.slack.com/messaging/webhooks
  # slack:
  #   type: slack
  #   webhook_url: "${SLACK_WEBHOOK_URL}"

  ## Try one with `gpuwatch check --send mail`. After you export a variable,
  ## `gpuwatch start` passes it to your watcher.

rules:
  ## Tell me when a GPU has been half empty and quiet for two minutes.
  # - name: gpu-free
  #   when: memory_ratio < 0.5 and util < 10 and not leased
  #   for: 2m
  #   cooldown: 30m
  #   do:
  #     - notify: [mail, slack]

  ## Tell me when a job fails or a card drops out.
  # - name: failures
  #   on: [job.failed, gpu.lost]
  #   do:
  #     - notify: mail

  ## Start queued jobs on idle GPUs, a minute after anyone else last used them.
  - name: start-jobs
    when: idle and since_outsider > 1m
    do: [launch]

## A dashboard, and /metrics for Prometheus.
# web:
#   listen: 127.0.0.1:9477
