WITH candidates AS MATERIALIZED (SELECT rowid AS id, rank AS score FROM words WHERE words MATCH :query LIMIT :among)
SELECT files.path, files.deflated
FROM (SELECT * FROM candidates ORDER BY score, id LIMIT :limit) AS best
JOIN files USING (id)
ORDER BY best.score, files.path
