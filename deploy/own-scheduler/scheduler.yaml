# For the --config flag of a kubeadm cluster's own kube-scheduler, with the sidecar of values.yaml.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
extenders:
  # Every pod is checked, and binds unchecked while the sidecar is down. An extender applies to all profiles, so
  # this is what lets the network, DNS and the sidecar's own pod start without it.
  - urlPrefix: http://127.0.0.1:8888
    filterVerb: filter
    preemptVerb: preempt
    nodeCacheCapable: true
    ignorable: true
  # Pods that ask for one of these resources wait for the sidecar instead. Only extended resources can be listed:
  # list none that a system pod asks for.
  - urlPrefix: http://127.0.0.1:8888
    filterVerb: filter
    preemptVerb: preempt
    nodeCacheCapable: true
    ignorable: false
    managedResources:
      - name: nvidia.com/gpu
