version: 1
pools:
  prod:
    - {gpu: A100, driver: 580.65.06, hosts: 46}
    - {gpu: V100, driver: 535.104.05, hosts: 14}
