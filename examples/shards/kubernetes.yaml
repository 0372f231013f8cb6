# Four shards of the job `orders`. Index 0 is the node shard-0 in routes.toml, and so on.
#
# The image holds `ferry` and `run-shard`. The Secret ferry-keys has shard-0 to shard-3, each a node.key from
# `ferry init`. The ConfigMap ferry-files has routes.toml, orders.toml and a node.toml that starts with:
#
#   name = "shard-${JOB_COMPLETION_INDEX}"
#   [cluster]
#   name = "plant"
apiVersion: batch/v1
kind: Job
metadata:
  generateName: ferry-orders-
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimitPerIndex: 3
  # Two pods must not be the same node at once.
  podReplacementPolicy: Failed
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: ferry
          image: registry.example.com/ferry:0.1.0
          command:
            - sh
            - -ec
            - |
              install -D -m 600 "/keys/shard-$JOB_COMPLETION_INDEX" /node/node.key
              install -D -m 600 /files/orders.toml /node/jobs/orders.toml
              cp /files/node.toml /files/routes.toml /node/
              exec run-shard /node orders "$((JOB_COMPLETION_INDEX + 1))/4" "$ROUND"
          env:
            - name: ROUND
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
            - name: ERP_PASSWORD
              valueFrom:
                secretKeyRef: { name: erp, key: password }
          volumeMounts:
            - { name: node, mountPath: /node }
            - { name: keys, mountPath: /keys, readOnly: true }
            - { name: files, mountPath: /files, readOnly: true }
      volumes:
        - { name: node, emptyDir: {} }
        - { name: keys, secret: { secretName: ferry-keys } }
        - { name: files, configMap: { name: ferry-files } }
