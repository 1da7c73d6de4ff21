{{ config(materialized="table") }}

select day, count(*) as orders, sum(cents) as cents from public.orders group by day
