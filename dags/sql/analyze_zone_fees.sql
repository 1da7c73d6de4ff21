-- The table was replaced whole, so the planner's statistics describe rows that are gone.
ANALYZE {{ 'prod' if 'prod' in dag.tags else 'public' }}.zone_fees
