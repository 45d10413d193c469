version: v2
lint:
  use:
    - STANDARD
  ignore_only:
    # Generate and GenerateStream take the same request on purpose.
    RPC_REQUEST_RESPONSE_UNIQUE:
      - ropewalk/v1/generation.proto
    RPC_REQUEST_STANDARD_NAME:
      - ropewalk/v1/generation.proto
breaking:
  use:
    - FILE
