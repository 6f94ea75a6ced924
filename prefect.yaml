# docs/scheduling.md shows how to deploy this.
name: splitgate

# A worker's own directory varies, so runs move to the one that `prefect deploy` ran in.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $PWD }}"

deployments:
  - name: nightly
    entrypoint: splitgate.flows.release.release_flow
    parameters:
      spec: examples/skies/splitgate.yaml
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    concurrency_limit:
      limit: 1
      collision_strategy: ENQUEUE
    work_pool:
      name: splitgate
