# Prometheus rules for `bosn status --prometheus`, written to node_exporter's textfile directory every few minutes.
groups:
  - name: bosn
    rules:
      - alert: BosnDiskShort
        expr: bosn_free_bytes < bosn_free_floor_bytes
        for: 30m
        annotations: { summary: "Eviction has not restored the floor. `bosn status` names what fills the disk." }
      - alert: BosnStoppedWriter
        expr: increase(bosn_stopped_writers_total[1h]) > 0
        annotations: { summary: "A job was stopped because the disk was nearly full." }
      # An engine in a virtual machine may be left asleep for a day.
      - alert: BosnNotCollecting
        expr: time() - bosn_last_pass_timestamp_seconds > 26 * 3600
        annotations: { summary: "No collection has run. `bosn doctor` checks the launcher." }
      - alert: BosnCollectionFails
        expr: bosn_last_pass_success == 0 or bosn_engine_up == 0
        for: 1h
        annotations: { summary: "Collections fail. `bosn daemon logs` says why." }
      - alert: BosnEvictsWarmCaches
        expr: increase(bosn_evicted_bytes_total{reason="pressure"}[1d]) > ignoring(reason) bosn_managed_ceiling_bytes
        annotations: {
          summary: "The caches turn over daily, so jobs run cold. Raise shared_cache_ceiling, or add disk.",
        }
      - alert: BosnOthersFillTheDisk
        expr: sum without(owner) (bosn_other_bytes) > bosn_managed_ceiling_bytes
        for: 6h
        annotations: { summary: "Much of the engine's storage is not bosn's. `bosn scan` shows whose it is." }
      - alert: BosnTrashNearlyFull
        expr: bosn_trash_bytes > 0.9 * bosn_trash_ceiling_bytes
        for: 1h
        annotations: { summary: "The next removal of data may have no undo." }
