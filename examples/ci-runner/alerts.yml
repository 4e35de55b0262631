# Prometheus rules for the metrics file that `bosn enable --ci` sets up.
groups:
  - name: bosn
    rules:
      # A daemon that has stopped no longer writes the file. `bosn status --prometheus` says so directly.
      - alert: BosnDaemonStopped
        expr: bosn_manages_engine == 1 and (bosn_daemon_up == 0 or time() - bosn_written_timestamp_seconds > 3600)
        for: 10m
        annotations: { summary: "Nothing bounds the engine. See `systemctl status bosn`." }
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
        expr: bosn_others_fill_disk == 1
        for: 6h
        annotations: { summary: "What no ceiling covers fills the disk. `bosn status` says what would bound it." }
      - alert: BosnTrashNearlyFull
        expr: bosn_trash_bytes > 0.9 * bosn_trash_ceiling_bytes
        for: 1h
        annotations: { summary: "The next removal of data may have no undo." }
