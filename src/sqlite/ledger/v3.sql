-- Set in place of json for a large payload: an LZ4 block, after its length as four bytes in little-endian order.
ALTER TABLE payloads ADD COLUMN lz4 BLOB;
