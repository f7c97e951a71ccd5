proxy_location: EveryNode
http_options: {host: 127.0.0.1, port: 8000}

applications:
  - name: lookonce
    import_path: lookonce_server.ray_serve:build
    args:
      models: [default]
      host: 127.0.0.1  # The same as above.
    deployments:
      - name: lookonce
        # A replica uses a GPU only if it reserves one: add `num_gpus: 1`, or a fraction.
        ray_actor_options: {num_cpus: 1}
        # An open stream counts as one request for as long as it lasts.
        max_ongoing_requests: 16
        max_queued_requests: 128
        autoscaling_config:
          min_replicas: 1
          max_replicas: 8
          target_ongoing_requests: 3
          upscale_delay_s: 5
          downscale_delay_s: 120
