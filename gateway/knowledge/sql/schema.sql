CREATE TABLE files (id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, deflated BLOB NOT NULL);
CREATE VIRTUAL TABLE words USING fts5(path, body, content = '', tokenize = 'porter unicode61');
-- A word in a file's path counts for more than one in its text.
INSERT INTO words (words, rank) VALUES ('rank', 'bm25(8, 1)');
