# Three shards of the job `orders`, side by side: `pydolphinscheduler yaml -f dolphinscheduler.yaml`.
#
# Each machine in the worker group `ferry` runs a node in /var/lib/ferry as the workflow's tenant, and has `ferry` and
# `run-shard` on its PATH. The node must be running already, since two shards may land on one machine.
workflow:
  name: ferry-orders
  schedule: "0 0 2 * * ? *"
  worker_group: ferry

tasks:
  - name: shard-1
    task_type: Shell
    worker_group: ferry
    fail_retry_times: 3
    command: run-shard /var/lib/ferry orders 1/3 ${system.workflow.instance.id}
  - name: shard-2
    task_type: Shell
    worker_group: ferry
    fail_retry_times: 3
    command: run-shard /var/lib/ferry orders 2/3 ${system.workflow.instance.id}
  - name: shard-3
    task_type: Shell
    worker_group: ferry
    fail_retry_times: 3
    command: run-shard /var/lib/ferry orders 3/3 ${system.workflow.instance.id}
