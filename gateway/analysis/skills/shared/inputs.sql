-- name: input_events
-- Input as each app received it. The event's own time is on the monotonic clock, which stops in suspend.
SELECT upid, utid, process AS package, s.ts, s.ts + s.dur AS end_ts,
  coalesce(to_monotonic(s.ts), s.ts) - CAST(regexp_extract(s.name, 'eventTimeNano=(\d+)') AS INT) AS age
FROM $bounds b CROSS JOIN slice s CROSS JOIN $lanes USING (track_id) CROSS JOIN $threads t USING (utid)
WHERE s.name GLOB 'deliverInputEvent*' AND s.dur > 0 AND t.chosen AND s.ts < b.end_ts AND s.ts + s.dur > b.start_ts
