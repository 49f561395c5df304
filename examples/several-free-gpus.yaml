# Tell me when two GPUs have had 40 GiB free for five minutes, and reserve them
# for me. Programs started without gpuwatch can still take them.

notifiers:
  mail:
    type: email
    host: smtp.example.org
    username: gpu@example.org
    password: "${SMTP_PASSWORD}"
    from: gpu@example.org
    to: [me@example.org]

rules:
  - name: two-large
    when: memory_free >= 40GiB and not leased
    for: 5m
    min_gpus: 2
    once: true
    do:
      - allocate: {user: alice, gpus: 2, ttl: 1h}
      - notify: mail
