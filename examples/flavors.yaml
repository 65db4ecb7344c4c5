# Two GPU models. llm has paid for the H100s, and interns may use at most two of them.
apiVersion: fairweir.io/v1alpha1
kind: Flavor
metadata:
  name: a100
spec:
  nodeLabels: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}
  order: 1
---
apiVersion: fairweir.io/v1alpha1
kind: Flavor
metadata:
  name: h100
spec:
  nodeLabels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
  order: 2
---
apiVersion: fairweir.io/v1alpha1
kind: QuotaGroup
metadata:
  name: llm
spec:
  namespaces: [llm]
  min: {nvidia.com/gpu@h100: 32}
---
apiVersion: fairweir.io/v1alpha1
kind: QuotaGroup
metadata:
  name: interns
spec:
  namespaces: [interns]
  max: {nvidia.com/gpu@h100: 2}
  weight: {nvidia.com/gpu: 32}
---
apiVersion: fairweir.io/v1alpha1
kind: QuotaGroup
metadata:
  name: research
spec:
  namespaces: [research]
  min: {nvidia.com/gpu: 8}
  max: {nvidia.com/gpu: 56}
