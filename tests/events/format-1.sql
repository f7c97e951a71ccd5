-- A store of format 1, as a crash left it.
PRAGMA application_id = 1280003918;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE cameras (name TEXT PRIMARY KEY, since REAL);
INSERT INTO "cameras" VALUES('door',1798866033.5);
CREATE TABLE counts (
        seconds INTEGER, start INTEGER,
        camera TEXT, kind TEXT, region TEXT, label TEXT, ins INTEGER, outs INTEGER,
        PRIMARY KEY (seconds, start, camera, kind, region, label)
    ) WITHOUT ROWID;
INSERT INTO "counts" VALUES(60,1798866000,'door','line','gate','person',1,0);
INSERT INTO "counts" VALUES(60,1798866000,'door','zone','till','person',1,0);
INSERT INTO "counts" VALUES(900,1798866000,'door','line','gate','person',1,0);
INSERT INTO "counts" VALUES(900,1798866000,'door','zone','till','person',1,0);
CREATE TABLE cursors (receiver TEXT PRIMARY KEY, id INTEGER);
INSERT INTO "cursors" VALUES('webhook',1798901846637);
CREATE TABLE events (
        id INTEGER PRIMARY KEY, milliseconds INTEGER NOT NULL, camera TEXT, type TEXT NOT NULL,
        label TEXT, track_id INTEGER, zone TEXT, line TEXT, direction TEXT, detail TEXT, rule TEXT,
        -- Whole numbers take a quarter of the room: ten-thousandths, and tenths of a pixel.
        confidence INTEGER, x1 INTEGER, y1 INTEGER, x2 INTEGER, y2 INTEGER
    );
INSERT INTO "events" VALUES(1798901846636,1798866033500,'door','camera_up',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "events" VALUES(1798901846637,1798866040500,'door','appeared','person',1,NULL,NULL,NULL,NULL,NULL,8137,6103,1200,7901,6407);
INSERT INTO "events" VALUES(1798901846638,1798866042500,'door','crossed','person',1,NULL,'gate','in',NULL,NULL,8137,6103,1200,7901,6407);
INSERT INTO "events" VALUES(1798901846639,1798866043500,'door','entered','person',1,'till',NULL,NULL,NULL,NULL,8137,6103,1200,7901,6407);
INSERT INTO "events" VALUES(1798901846640,1798866043500,'door','alert','person',1,'till',NULL,NULL,NULL,'night',8137,6103,1200,7901,6407);
CREATE TABLE hours (start INTEGER PRIMARY KEY, first_id INTEGER, last_id INTEGER);
INSERT INTO "hours" VALUES(1798866000,1798901846636,1798901846640);
CREATE TABLE pictures (id INTEGER PRIMARY KEY, time REAL, jpeg BLOB);
INSERT INTO "pictures" VALUES(1798901846640,1798866043.5,X'6A706567');
CREATE TABLE totals (
        camera TEXT, kind TEXT, region TEXT, label TEXT, ins INTEGER, outs INTEGER,
        PRIMARY KEY (camera, kind, region, label)
    ) WITHOUT ROWID;
INSERT INTO "totals" VALUES('door','line','gate','person',1,0);
INSERT INTO "totals" VALUES('door','zone','till','person',1,0);
CREATE TABLE unended (
        id INTEGER PRIMARY KEY, camera TEXT, ending TEXT, track_id INTEGER, zone TEXT, event TEXT
    );
INSERT INTO "unended" VALUES(1798901846636,'door','camera_down',NULL,NULL,'{"id":1798901846636,"time":1798866033.5,"camera":"door","type":"camera_up"}');
INSERT INTO "unended" VALUES(1798901846637,'door','left',1,NULL,'{"id":1798901846637,"time":1798866040.5,"camera":"door","type":"appeared","label":"person","track_id":1,"confidence":0.8137,"box":{"x1":610.3,"y1":120.0,"x2":790.1,"y2":640.7}}');
INSERT INTO "unended" VALUES(1798901846639,'door','exited',1,'till','{"id":1798901846639,"time":1798866043.5,"camera":"door","type":"entered","label":"person","track_id":1,"confidence":0.8137,"box":{"x1":610.3,"y1":120.0,"x2":790.1,"y2":640.7},"zone":"till"}');
CREATE TABLE watched (
        camera TEXT, kind TEXT, region TEXT, since REAL, until REAL,
        PRIMARY KEY (camera, kind, region, since)
    ) WITHOUT ROWID;
INSERT INTO "watched" VALUES('door','line','gate',1798866033.5,1798866047.5);
INSERT INTO "watched" VALUES('door','zone','till',1798866033.5,1798866047.5);
CREATE INDEX events_by_kind ON events (camera, type);
CREATE INDEX unended_by_track ON unended (camera, track_id);
CREATE INDEX watched_by_end ON watched (until);
COMMIT;
