# A group with room for two of these three pods. Apply it in any namespace.
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: smoke-test
spec:
  max: {cpu: 200m}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: smoke-test
spec:
  replicas: 3
  selector:
    matchLabels: {app: smoke-test}
  template:
    metadata:
      labels:
        app: smoke-test
        quota.scheduling.koordinator.sh/name: smoke-test
    spec:
      schedulerName: fairweir
      containers:
        - name: pause
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 100m}
