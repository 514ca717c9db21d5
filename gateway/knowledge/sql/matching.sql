SELECT files.path, files.deflated
FROM (SELECT rowid, rank FROM words WHERE words MATCH :query ORDER BY rank LIMIT :limit) AS best
JOIN files ON files.id = best.rowid
ORDER BY best.rank, files.path
