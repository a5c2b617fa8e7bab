# Each reader has a name of its own: behind one load-balanced address, a trainer would keep to a
# single pod. Trainers get the same secret, and
# ROWFEED_READERS=reader-0.readers,reader-1.readers,reader-2.readers.
# This template has not been run on a cluster.
apiVersion: v1
kind: Service
metadata: {name: readers}
spec: {clusterIP: None, selector: {app: reader}, ports: [{port: 2222}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: reader}
spec:
  serviceName: readers
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: reader}}
  template:
    metadata: {labels: {app: reader}}
    spec:
      containers:
        - name: reader
          image: your-image-with-rowfeed
          command: [rowfeed, serve, "s3://logs", --host, 0.0.0.0]
          env:
            - {name: ROWFEED_TOKEN, valueFrom: {secretKeyRef: {name: rowfeed, key: token}}}
          readinessProbe: {tcpSocket: {port: 2222}}
          resources: {requests: {cpu: 16, memory: 48Gi}}
