-- Forwards each series to the modality named "cinebeat" once it has stopped growing, and tries
-- again until cinebeat has taken it. A series that is owed carries a mark in Orthanc's database,
-- so it is still sent after Orthanc restarts.
-- cinebeat's own results may be forwarded too: it recognises them, and they start nothing.
local MODALITY = "cinebeat"
local MARK = "/metadata/4242"  -- any number from 1024 that UserMetadata does not use

local queue, queued = {}, {}  -- stable series, in order
local growing = {}            -- series that have their mark, and are not stable yet
local sending = nil           -- the one job at a time, with its series
local pausing = nil           -- the instance that the pause is timed with

local function get(uri)
  local answer = RestApiGet(uri)
  return answer and ParseJson(answer)
end

local function mark(series)
  RestApiPut("/series/" .. series .. MARK, "owed")
end

local function enqueue(series)
  if not queued[series] then
    queued[series] = true
    table.insert(queue, series)
  end
end

local function sendNext()
  while not (sending or pausing) and #queue > 0 do
    local series = table.remove(queue, 1)
    queued[series] = nil
    if get("/series/" .. series) then  -- or it has been deleted
      local request = { Resources = { series }, Asynchronous = true }
      local answer = RestApiPost("/modalities/" .. MODALITY .. "/store", DumpJson(request, false))
      sending = answer and { job = ParseJson(answer).ID, series = series }
    end
  end
end

-- Orthanc 1.10 has no timer, and a script that sleeps holds up its queries. But a script's job ends
-- DicomAssociationCloseDelay (5 s) after its last step, and that is the signal. Such a job can start
-- only when an instance is stored, so this stores one of the series' again, which changes nothing.
local function pause(series)
  local found = get("/series/" .. series)
  if found then
    pausing = found.Instances[1]
    RestApiPost("/instances", RestApiGet("/instances/" .. pausing .. "/file"))
  end
end

local function onJobEnd(job, succeeded)
  if sending and job == sending.job then
    local series = sending.series
    sending = nil
    if not succeeded then
      print("cinebeat did not take series " .. series .. ", which will be sent again")
      enqueue(series)
      pause(series)
    elseif not (queued[series] or growing[series]) then
      RestApiDelete("/series/" .. series .. MARK)
    end
  else
    pausing = nil
  end
  sendNext()
end

function Initialize()
  for _, series in ipairs(get("/series") or {}) do
    if RestApiGet("/series/" .. series .. MARK) then enqueue(series) end
  end
  sendNext()
end

function OnStoredInstance(instanceId, tags, metadata, origin)
  if instanceId == pausing then
    CallSystem(instanceId, "true", {})
    return
  end
  local series = (get("/instances/" .. instanceId) or {}).ParentSeries
  if series and not growing[series] and (get("/series/" .. series) or {}).IsStable == false then
    growing[series] = true
    mark(series)
  end
end

function OnStableSeries(seriesId, tags, metadata)
  growing[seriesId], pausing = nil, nil
  mark(seriesId)
  enqueue(seriesId)
  sendNext()
end

function OnJobSuccess(jobId) onJobEnd(jobId, true) end

function OnJobFailure(jobId) onJobEnd(jobId, false) end
