apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fairweir.metadata" . | nindent 2 }}
