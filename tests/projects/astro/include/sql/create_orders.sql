CREATE TABLE IF NOT EXISTS orders (day date, order_id integer, item text, cents integer)
