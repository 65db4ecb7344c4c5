"""Leads an API server's calls to Services to loopback ports, since there is no kube-proxy."""

import json
import select
import socket
import socketserver
import threading
from contextlib import suppress
from pathlib import Path


class _Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        _, address, _ = self.rfile.readline().decode().split()
        while self.rfile.readline().strip():
            pass
        if (port := self.server.routes.get(address)) is None:
            return
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)) as pod:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            peers = {pod: self.connection, self.connection: pod}
            while data := (source := select.select(peers, [], [])[0][0]).recv(65536):
                peers[source].sendall(data)


class ServiceNetwork(socketserver.ThreadingUnixStreamServer):
    """A context manager. It is the HTTP CONNECT proxy of an API server that is started with `flag`."""

    daemon_threads = True

    def __init__(self, directory: Path):
        super().__init__(str(directory / "s"), _Tunnel)
        self.routes = {}
        connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": self.server_address}}}
        config = {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        }
        (directory / "egress.json").write_text(json.dumps(config))
        self.flag = f"--egress-selector-config-file={directory / 'egress.json'}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def route(self, service, container):
        """The Service is as the API server stores it. The container's process listens on loopback."""
        ports = {each["name"]: each["containerPort"] for each in container["ports"]}
        for each in service["spec"]["ports"]:
            self.routes[f"{service['spec']['clusterIP']}:{each['port']}"] = ports[each["targetPort"]]
