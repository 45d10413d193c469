# docker compose -f deploy/compose.yaml -f deploy/compose.cuda.yaml up
services:
  ropewalk:
    build: {target: cuda}
    image: ropewalk:0.1.0-cuda
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
