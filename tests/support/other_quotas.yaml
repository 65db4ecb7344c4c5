apiVersion: v1
kind: ResourceQuota
metadata:
  name: compute
  namespace: "1e3"
  labels: {app.kubernetes.io/managed-by: Helm}
spec:
  hard:
    requests.cpu: "2.5"
    requests.memory: 1.5Gi
    requests.nvidia.com/gpu: 4
    limits.cpu: 8
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: quota, namespace: "y"}
spec:
  min: {cpu: 2, memory: 1Gi}
  max: {cpu: 6}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: any}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: h100}
spec:
  nodeLabels: {example.com/h100: "true"}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: llm}
spec:
  cohortName: research
  queueingStrategy: StrictFIFO
  namespaceSelector:
    matchExpressions:
      - {key: team, operator: Exists}
  fairSharing: {weight: "0.75"}
  resourceGroups:
    - coveredResources: [cpu, memory]
      flavors:
        - name: any
          resources:
            - {name: cpu, nominalQuota: 9500m}
            - {name: memory, nominalQuota: 36Gi, lendingLimit: 12Gi}
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: h100
          resources:
            - name: nvidia.com/gpu
              nominalQuota: 8
              borrowingLimit: 2
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata: {name: research}
spec:
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: h100
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 16}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: batch}
spec:
  weight: 2
  reclaimable: true
  capability: {cpu: 20, deviceclass/gpu.example.com: 2}
  deserved: {cpu: 8}
  guarantee:
    resource: {cpu: 3}
