-- A dump of what the release with schema 0002 wrote, for the key "old".
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0002');
CREATE TABLE api_keys (
	id VARCHAR(16) NOT NULL,
	sha256 VARCHAR(64) NOT NULL,
	name VARCHAR NOT NULL,
	created_at DATETIME NOT NULL,
	revoked_at DATETIME,
	PRIMARY KEY (id),
	UNIQUE (sha256)
);
INSERT INTO "api_keys" VALUES('cba06b5736faf67e','cba06b5736faf67e54b07b561eae94395e774c517a7d910a54369e1263ccfbd4','laptop','2027-01-01 08:48:12.000000',NULL);
CREATE TABLE prefix_blocks (
	hash BLOB NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (hash)
);
INSERT INTO "prefix_blocks" VALUES(X'000102030405060708090A0B0C0D0E0F',1.79888329248344349862e+09);
CREATE TABLE usage_log (
	id INTEGER NOT NULL,
	time DATETIME NOT NULL,
	key_id VARCHAR(16) NOT NULL,
	model VARCHAR NOT NULL,
	endpoint VARCHAR NOT NULL,
	outcome VARCHAR NOT NULL,
	input_tokens BIGINT DEFAULT '0' NOT NULL,
	cached_tokens BIGINT DEFAULT '0' NOT NULL,
	output_tokens BIGINT DEFAULT '0' NOT NULL,
	reasoning_tokens BIGINT DEFAULT '0' NOT NULL,
	billed_tokens BIGINT DEFAULT '0' NOT NULL,
	cost_nanodollars BIGINT DEFAULT '0' NOT NULL,
	engine_prompt_tokens BIGINT,
	engine_cached_tokens BIGINT,
	PRIMARY KEY (id)
);
INSERT INTO "usage_log" VALUES(1,'2027-01-01 08:48:12.000000','cba06b5736faf67e','GLM-5.2-3BIT-REAP','/v1/messages','completed',4000,0,10,0,4010,2462000,4000,0);
INSERT INTO "usage_log" VALUES(2,'2027-01-01 08:48:12.000000','cba06b5736faf67e','GLM-5.2-3BIT-REAP','/v1/messages','completed',4000,3136,10,0,1658,1028848,4000,3136);
CREATE INDEX ix_prefix_blocks_expires_at ON prefix_blocks (expires_at);
CREATE INDEX ix_usage_log_key_id_time ON usage_log (key_id, time);
COMMIT;
