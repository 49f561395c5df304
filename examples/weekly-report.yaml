# Every Monday at nine, mail who used the GPUs in the last week. The page with
# the charts is attached. In a fleet, add fleet: true on one host.

notifiers:
  mail:
    type: email
    host: smtp.example.org
    username: gpu@example.org
    password: "${SMTP_PASSWORD}"
    from: gpu@example.org
    to: [admin@example.org]

rules:
  - name: weekly
    each: host
    when: weekday == "mon" and hour == 9
    do:
      - report: {via: mail, since: 7d}
