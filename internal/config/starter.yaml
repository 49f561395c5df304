# gpuwatch's config. Every key is optional, and a running watcher reloads the
# file when you save it. After an edit, run `gpuwatch check`.
#
# To turn a setting on, remove the "# " before it.

notifiers:
  ## Turn on one of these two, and try it with `gpuwatch check --send me`.
  ## To use both, give one another name, and write `notify: [me, NAME]` below.
  ## ${NAME} is read from the environment. After you export a variable,
  ## `gpuwatch start` passes it to your watcher.

  ## Gmail wants an app password: https://myaccount.google.com/apppasswords
  ## password_file: FILE works as well.
  # me:
  #   type: email
  #   host: smtp.gmail.com
  #   username: you@gmail.com
  #   password: "${GMAIL_APP_PASSWORD}"
  #   to: [you@gmail.com]

  ## Slack wants an incoming webhook: https://api.slack.com/messaging/webhooks
  # me:
  #   type: slack
  #   webhook_url: "${SLACK_WEBHOOK_URL}"

rules:
  ## Tell me when a GPU has been free for two minutes.
  # - name: gpu-free
  #   when: idle
  #   for: 2m
  #   cooldown: 30m
  #   do:
  #     - notify: me

  ## Tell me when a job fails or a card drops out.
  # - name: failures
  #   on: [job.failed, gpu.lost]
  #   do:
  #     - notify: me

## A dashboard, and /metrics for Prometheus.
# web:
#   listen: 127.0.0.1:9477
