-- name: matches
SELECT name AS process, upid, pid, main_utid AS utid FROM $apps WHERE chosen
UNION ALL
-- An app may be known only by the system's record of its launch, by its packets, or by the classes of a heap dump.
SELECT :package, NULL, NULL, NULL WHERE NOT EXISTS (SELECT 1 FROM $apps WHERE chosen)
  AND (EXISTS (SELECT 1 FROM slice WHERE name IN (:package, 'launching: ' || :package))
       OR EXISTS (SELECT 1 FROM $apps, heap_graph_class c WHERE pid = 0 AND instr(c.name, :package || '.') = 1))
ORDER BY 1, 2

-- name: unmatched
WITH active AS (
  SELECT a.name, max(a.is_app) AS is_app, count(l.track_id) AS traced_threads
  FROM $apps a LEFT JOIN $threads t USING (upid) LEFT JOIN $lanes l USING (utid) GROUP BY a.name
  ORDER BY instr(lower(a.name), lower(:package)) > 0 DESC, is_app DESC, traced_threads DESC, a.name LIMIT 30
)
SELECT :package AS package, name AS process, traced_threads,
  lead(name, 1) OVER () AS second, lead(name, 2) OVER () AS third, lead(name, 3) OVER () AS fourth,
  lead(name, 4) OVER () AS fifth
FROM (SELECT 1) LEFT JOIN active WHERE NOT EXISTS (SELECT 1 FROM $matches)

-- name: absent
SELECT * FROM $unmatched LIMIT 1

-- name: present
SELECT * FROM $unmatched WHERE process IS NOT NULL
