# Tell the lab when the driver reports an Xid, a card fails or the driver
# stops answering, and when they are back.

notifiers:
  lab: {type: slack, webhook_url: "${SLACK_WEBHOOK_URL}"}

rules:
  - name: faults
    on: [gpu.xid, gpu.faulty, gpu.lost, gpu.recovered, sampler.failed, sampler.recovered]
    do:
      - notify: lab
