-- name: counts
SELECT *, slices + sched_rows + counter_values + samples + heap_objects + allocations + logs > 0 AS readable,
  sdk IS NOT NULL OR timeline_frames > 0
  OR EXISTS (SELECT 1 FROM slice WHERE name GLOB 'Choreographer#doFrame*') AS android
FROM (
  SELECT (SELECT str_value FROM metadata WHERE name = 'trace_type') AS format,
    iif(trace_dur() > 1000, trace_dur() / 1e6, NULL) AS duration_ms, trace_start() AS trace_start_ts,
    trace_end() AS trace_end_ts,
    (SELECT str_value FROM metadata WHERE name = 'android_build_fingerprint' AND str_value GLOB '*/*') AS device,
    (SELECT int_value FROM metadata WHERE name = 'android_sdk_version') AS sdk,
    (SELECT count() FROM process WHERE upid != 0) AS processes,
    -- Ids count from 0, and the last is found without reading the table.
    coalesce((SELECT id + 1 FROM slice ORDER BY id DESC LIMIT 1), 0) AS slices,
    (SELECT count() FROM slice WHERE dur = -1) AS unclosed_slices,
    coalesce((SELECT id + 1 FROM sched ORDER BY id DESC LIMIT 1), 0) AS sched_rows,
    coalesce((SELECT id + 1 FROM counter ORDER BY id DESC LIMIT 1), 0) AS counter_values,
    (SELECT count() FROM slice WHERE track_id IN (SELECT id FROM track WHERE type = 'android_actual_frame_timeline'))
      AS timeline_frames,
    (SELECT count() FROM perf_sample) + (SELECT count() FROM cpu_profile_stack_sample) + (SELECT count()
     FROM instruments_sample)
      + (SELECT CAST(total(iif(sample_type_type GLOB 'sample*', value, 1)) AS INT) FROM __intrinsic_aggregate_sample
         WHERE aggregate_profile_id = 0) AS samples,
    coalesce((SELECT id + 1 FROM heap_graph_object ORDER BY id DESC LIMIT 1), 0) AS heap_objects,
    (SELECT count() FROM heap_profile_allocation) AS allocations,
    (SELECT count() FROM android_logs) AS logs
  FROM (SELECT 1) LEFT JOIN __intrinsic_aggregate_profile p ON p.id = 0
)

-- name: content
SELECT 1 FROM $counts WHERE readable

-- name: contents
SELECT format, duration_ms, device, nullif(slices, 0) AS slices, nullif(unclosed_slices, 0) AS unclosed_slices,
  nullif(sched_rows, 0) AS sched_rows, nullif(counter_values, 0) AS counter_values,
  nullif(timeline_frames, 0) AS timeline_frames, nullif(samples, 0) AS samples, nullif(heap_objects, 0) AS heap_objects,
  nullif(allocations, 0) AS allocations, nullif(logs, 0) AS logs, processes, sdk, android, readable,
  NOT readable AS unreadable,
  trace_start_ts, trace_end_ts
FROM $counts

-- name: quality
WITH counted AS (
  SELECT name, severity, sum(value) AS events FROM stats WHERE value > 0
    AND (severity IN ('data_loss', 'error') OR name IN ('traced_buf_chunks_overwritten', 'traced_buf_chunks_discarded'))
  GROUP BY name
), judged AS (
  SELECT name, events, CASE
    WHEN name = 'traced_buf_chunks_overwritten' THEN 'overwritten'
    -- These two describe the config and the trace's first moments, not events that went missing.
    WHEN name GLOB 'config_*' OR name = 'misplaced_end_event' THEN 'note'
    WHEN severity = 'error' THEN iif(name GLOB '*pars*' OR name GLOB '*tokeniz*', 'unparsed', 'note')
    ELSE 'data_loss' END AS problem
  FROM counted
  UNION ALL
  -- The recording service writes its config first and its statistics last, and notes when it starts and stops.
  -- In other formats only the file's last bytes tell, and the loader leaves a view as its mark.
  SELECT NULL, NULL, 'cut_short' FROM (
    SELECT max(name = 'trace_config_pbtxt') AS configured, max(name = 'tracing_started_ns') AS started,
      max(name = 'tracing_disabled_ns') AS stopped,
      max(name = 'trace_config_pbtxt' AND str_value GLOB '*write_into_file: true*') AS streamed
    FROM metadata)
  WHERE configured AND ((started AND NOT stopped AND streamed)
                        OR NOT EXISTS (SELECT 1 FROM stats WHERE name GLOB 'traced_*' AND value > 0))
    OR EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'smp_cut_short')
)
SELECT problem, name AS statistic, events, iif(problem IN ('cut_short', 'data_loss'), 'warning', 'info') AS severity,
  problem != 'note' AS matters
FROM judged ORDER BY problem = 'cut_short' DESC, problem = 'data_loss' DESC, matters DESC, events DESC, name
