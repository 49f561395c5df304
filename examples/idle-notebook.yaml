# Warn whoever holds GPUs with acquire or run, and has not used them for two hours.
# If they are still idle half an hour after the mail, end the lease and the
# programs on it. Queued jobs are left alone.

email_domain: example.org

notifiers:
  mail:
    type: email
    host: smtp.example.org
    username: gpu@example.org
    password: "${SMTP_PASSWORD}"
    from: gpu@example.org
    to: [admin@example.org]

rules:
  - name: idle-notebook
    each: lease
    when: job == 0 and util < 5
    for: 2h
    do:
      - notify: {via: mail, to: owner, subject: "You have not used GPU {{.GPUs}} on {{.Host}} for {{.Duration}}"}
      - reap: {after: 30m, kill: true}
