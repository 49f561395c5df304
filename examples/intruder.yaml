# When someone starts a program on a GPU that another person holds, tell them both.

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
  - name: intruder
    on: lease.intruded
    do:
      - notify:
          via: mail
          to: intruder
          subject: "Your program is on a GPU that {{.User}} holds on {{.Host}}"
          message: |
            {{range .Processes}}Your {{.Command}} (PID {{.PID}}) is on GPU {{.GPU}}.
            {{end}}
            {{.User}} holds that GPU. Please stop it, and start it with gpuwatch run or gpuwatch submit.
      - notify: {via: mail, to: owner}
