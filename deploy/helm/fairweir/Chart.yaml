apiVersion: v2
name: fairweir
description: Elastic, hierarchical quota for Kubernetes, with scheduling gates or beside a stock kube-scheduler
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
keywords: [quota, scheduler, elastic-quota]
