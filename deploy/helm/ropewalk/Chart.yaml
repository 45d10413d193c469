apiVersion: v2
name: ropewalk
description: An inference server for quantized language models
type: application
version: 0.1.0
appVersion: 0.1.0
# gRPC probes are stable from 1.27.
kubeVersion: ">=1.27.0-0"
