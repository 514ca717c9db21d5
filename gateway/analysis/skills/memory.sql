-- name: gauges
SELECT t.id, upid, a.name AS process, a.start_ts AS born_ts, iif(t.name = 'Heap size (KB)', 1024, 1) AS scale,
  CASE t.name
    WHEN 'mem.rss' THEN 'rss' WHEN 'mem.rss.anon' THEN 'anon' WHEN 'mem.rss.file' THEN 'file'
    WHEN 'mem.rss.shmem' THEN 'shared' WHEN 'mem.swap' THEN 'swap' WHEN 'Heap size (KB)' THEN 'java'
    WHEN 'GPU Memory' THEN 'gpu'
  END AS kind
FROM process_counter_track t JOIN $apps a USING (upid) WHERE a.chosen AND kind IS NOT NULL

-- name: series (id)
SELECT g.*, peak * scale AS peak, (peak - least) * scale AS swing, last_ts,
  -- A process grows as it starts, so its first seconds do not count.
  max(first_ts, coalesce(born_ts + 5000000000, 0)) AS first_ts
FROM (SELECT track_id, max(value) AS peak, min(value) AS least, min(ts) AS first_ts, max(ts) AS last_ts
      FROM $bounds b CROSS JOIN counter
      WHERE ts >= b.start_ts AND ts < b.end_ts AND +track_id IN (SELECT id FROM $gauges) GROUP BY track_id)
JOIN $gauges g ON g.id = track_id

-- name: collections
-- ART names each collection on its own thread, as in `Background young concurrent copying GC`.
SELECT upid, process, count() AS collections, sum(dur) / 1e6 AS gc_ms, min(ts) AS start_ts, max(ts + dur) AS end_ts
FROM $bounds b CROSS JOIN slice s CROSS JOIN $lanes USING (track_id) CROSS JOIN $threads t USING (utid)
WHERE s.name GLOB '*concurrent*GC' AND dur > 0 AND t.chosen AND ts >= b.start_ts AND ts < b.end_ts GROUP BY upid

-- name: kill_markers
SELECT 1 FROM slice WHERE name GLOB 'lmk,*' UNION ALL SELECT 1 FROM slice WHERE name = 'mem.oom_kill'
UNION ALL SELECT 1 FROM counter_track WHERE name = 'kill_one_process' LIMIT 1

-- name: memory_events
SELECT 1 FROM $series UNION ALL SELECT 1 FROM $collections UNION ALL SELECT 1 FROM $kill_markers
UNION ALL SELECT 1 FROM counter_track WHERE name = 'MemAvailable' LIMIT 1

-- name: headline
SELECT process, CAST(coalesce(max(iif(kind = 'rss', peak, NULL)),
      sum(iif(kind IN ('anon', 'file', 'shared'), peak, NULL))) AS INT) AS peak_rss,
  CAST(max(iif(kind = 'anon', peak, NULL)) AS INT) AS peak_anon,
  CAST(max(iif(kind = 'file', peak, NULL)) AS INT) AS peak_file,
  CAST(max(iif(kind = 'swap', peak, NULL)) AS INT) AS peak_swap,
  CAST(max(iif(kind = 'java', peak, NULL)) AS INT) AS peak_java_heap
FROM $series GROUP BY upid ORDER BY peak_rss DESC, upid

-- name: largest
SELECT *, peak_rss / 1e6 AS peak_mb FROM $headline WHERE peak_rss > 0 LIMIT 1

-- name: growth
-- Growth is a floor that keeps rising: the lowest value of each quarter is above the last one's. A spike or a sawtooth
-- comes back down, and a single step does not go on.
WITH floors AS (
  SELECT s.id, min(3, 4 * (c.ts - first_ts) / (last_ts - first_ts)) AS quarter, min(value) * scale AS floor
  FROM counter c CROSS JOIN $series s ON s.id = c.track_id
  WHERE kind IN ('anon', 'java', 'gpu', 'shared', 'rss') AND last_ts - first_ts >= 2000000000
    AND c.ts BETWEEN first_ts AND last_ts AND c.track_id IN (SELECT id FROM $series WHERE swing >= 20000000)
  GROUP BY 1, 2
), rises AS (
  SELECT id, min(floor) AS low, max(floor) AS high, count() AS quarters, min(rise) AS least_rise
  FROM (SELECT *, floor - lag(floor) OVER (PARTITION BY id ORDER BY quarter) AS rise FROM floors) GROUP BY id
), grown AS (
  SELECT upid, process, kind, low / 1e6 AS first_floor_mb, high / 1e6 AS last_floor_mb, (high - low) / 1e6 AS grew_mb,
    (last_ts - first_ts) / 1e9 AS span_s, first_ts AS start_ts, last_ts AS end_ts,
    iif(high - low >= 200000000, 'high', 'warning') AS severity
  FROM rises JOIN $series USING (id)
  WHERE quarters = 4 AND least_rise > 0.05 * (high - low) AND high - low >= max(20000000, 0.15 * low)
    -- A Java heap rises until its next collection, so its floor shows only over several.
    AND (kind != 'java' OR upid IN (SELECT upid FROM $collections WHERE collections >= 4))
    -- The recorder's own buffers fill as it records.
    AND process NOT GLOB '*/traced*' AND process NOT GLOB '*/heapprofd'
)
SELECT * FROM grown g WHERE kind != 'rss' OR NOT EXISTS (SELECT 1 FROM $series WHERE upid = g.upid AND kind = 'anon')
ORDER BY grew_mb DESC, upid, kind

-- name: churn
SELECT *, (end_ts - start_ts) / 1e9 AS span_s,
  iif(collections >= 10 AND collections >= (end_ts - start_ts) / 2e9, 'warning', 'info') AS severity
FROM $collections ORDER BY severity = 'info', gc_ms DESC, upid

-- name: kills
-- From an OOM score of 700 a process is the previous app or cached, and killing it is routine.
-- Up to 200 the user can see or hear it.
INCLUDE PERFETTO MODULE android.memory.lmk;
WITH killed AS (
  SELECT ts, upid, pid, oom_score_adj, kill_reason FROM android_lmk_events
  UNION ALL
  -- The kernel's own OOM killer, which the library does not read.
  SELECT s.ts, t.upid, NULL,
    (SELECT CAST(value AS INT) FROM counter WHERE ts <= s.ts
       AND track_id = (SELECT id FROM process_counter_track WHERE upid = t.upid AND name = 'oom_score_adj')
     ORDER BY ts DESC LIMIT 1),
    'KERNEL_OOM'
  FROM slice s CROSS JOIN $lanes USING (track_id) CROSS JOIN $threads t USING (utid) WHERE s.name = 'mem.oom_kill'
)
SELECT coalesce(a.name, 'pid ' || k.pid) AS process, oom_score_adj, nullif(kill_reason, 'UNKNOWN') AS kill_reason,
  ts AS start_ts, count() OVER () AS kills,
  CASE WHEN oom_score_adj <= 0 THEN 'critical' WHEN oom_score_adj <= 200 THEN 'high'
       WHEN oom_score_adj >= 700 THEN 'info' ELSE 'low' END AS severity
FROM killed k LEFT JOIN $apps a USING (upid), $bounds b
WHERE coalesce(a.chosen, :package IS NULL) AND ts >= b.start_ts AND ts < b.end_ts
ORDER BY coalesce(oom_score_adj, 699), ts

-- name: available
SELECT CAST(min(value) AS INT) AS least_available, CAST(max(value) AS INT) AS most_available
FROM $bounds b CROSS JOIN counter
WHERE track_id = (SELECT id FROM counter_track WHERE name = 'MemAvailable') AND ts >= b.start_ts AND ts < b.end_ts
HAVING count() > 0
