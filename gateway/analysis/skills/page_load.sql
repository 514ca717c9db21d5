-- name: browser_events
SELECT 1 FROM slice WHERE name GLOB 'PageLoadMetrics.*' OR name IN ('navigationStart', 'RunTask')
  OR category GLOB '*toplevel*' LIMIT 1

-- name: paint_marks
-- A trace saved from DevTools has the renderer's marks in place of the browser's metrics.
SELECT name, ts, extract_arg(arg_set_id, 'args.data.navigationId') AS navigation,
  extract_arg(arg_set_id, 'args.data.documentLoaderURL') AS url
FROM slice WHERE name IN ('navigationStart', 'firstContentfulPaint', 'largestContentfulPaint::Candidate')

-- name: navigations
-- The Core Web Vitals call a largest paint good up to 2.5 s and poor from 4 s; a first paint, 1.8 s and 3 s.
INCLUDE PERFETTO MODULE chrome.page_loads;
WITH loads AS (
  SELECT url, navigation_start_ts AS ts, fcp, lcp FROM chrome_page_loads
  UNION ALL
  SELECT * FROM (
    SELECT max(url), min(iif(name = 'navigationStart', ts, NULL)) AS start,
      min(iif(name = 'firstContentfulPaint', ts, NULL)) - min(iif(name = 'navigationStart', ts, NULL)) AS fcp,
      max(iif(name GLOB 'largest*', ts, NULL)) - min(iif(name = 'navigationStart', ts, NULL))
    FROM $paint_marks WHERE navigation IS NOT NULL GROUP BY navigation)
  WHERE fcp > 0 AND NOT EXISTS (SELECT 1 FROM chrome_page_loads)
)
SELECT row_number() OVER (ORDER BY ts) AS number, count() OVER () AS navigations, url, fcp / 1e6 AS fcp_ms,
  lcp / 1e6 AS lcp_ms,
  coalesce(lcp, fcp) / 1e6 AS load_ms, iif(lcp IS NULL, 'none', 'known') AS largest, ts AS start_ts,
  ts + coalesce(lcp, fcp) AS end_ts,
  CASE WHEN lcp > 4e9 OR fcp > 3e9 THEN 'high' WHEN lcp > 2.5e9 OR fcp > 1.8e9 THEN 'warning'
  ELSE 'info' END AS severity,
  row_number() OVER (PARTITION BY url ORDER BY ts) AS visit
FROM loads, $bounds b WHERE ts < b.end_ts AND ts + coalesce(lcp, fcp) > b.start_ts ORDER BY ts

-- name: summary
SELECT navigations, url, max(load_ms) AS slowest_ms, (SELECT percentile(fcp_ms, 50) FROM $navigations) AS median_fcp_ms
FROM $navigations HAVING count() > 0

-- name: browser_tasks
-- The web calls a main-thread task long from 50 ms.
SELECT s.name AS task, coalesce(extract_arg(s.arg_set_id, 'task.posted_from.function_name'),
    extract_arg(s.arg_set_id, 'args.src_func')) AS posted_from,
  raw.name AS thread, dur / 1e6 AS task_ms, count() OVER () AS long_tasks, ts AS start_ts, ts + dur AS end_ts
FROM $bounds b CROSS JOIN slice s CROSS JOIN $lanes USING (track_id) CROSS JOIN $threads t USING (utid)
JOIN thread raw USING (utid)
WHERE dur >= 50000000 AND depth = 0 AND raw.name IN ('CrRendererMain', 'CrBrowserMain', 'Chrome_InProcRendererThread')
  AND t.chosen
  AND ts < b.end_ts AND ts + dur > b.start_ts
ORDER BY dur DESC, ts

-- name: headline
SELECT url, count() AS navigations, percentile(fcp_ms, 50) AS fcp_ms, percentile(lcp_ms, 50) AS lcp_ms FROM $navigations
GROUP BY url ORDER BY 3 DESC, 1
